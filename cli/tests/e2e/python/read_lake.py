"""Prints every row of the lake's built-in tables, as Python's deltalake reads them."""

import json
import os

from deltalake import DeltaTable

site = json.loads(os.environ["SITE"])
if site["profile"] == "cluster":
    s3 = site["s3"]
    lake = f"s3://{s3['lake_bucket']}"
    options = {
        name: s3[name] for name in ("endpoint", "region", "access_key_id", "secret_access_key")
    }
    options["allow_http"] = "true"
else:
    lake, options = f"{site['data_dir']}/lake", {}

rows = {
    name: DeltaTable(f"{lake}/{name}", storage_options=options)
    .to_pyarrow_table(engine="datafusion")
    .to_pylist()
    for name in ("pastes", "events", "logs", "rejected")
}
print(json.dumps(rows, default=str), flush=True)
