"""Sends a month of made-up orders with Segment's library: shop.py URL API_KEY."""

import random
import sys
from datetime import UTC, datetime, timedelta

from segment.analytics import Client

PRICES = {"free": 0.0, "team": 19.9, "business": 49.0}

url, api_key = sys.argv[1:]
analytics, now = Client(api_key, host=url), datetime.now(UTC)
for number in range(2000):
    user, plan = f"u{number}", random.choices(list(PRICES), weights=[6, 3, 1])[0]
    when = now - timedelta(days=random.triangular(0, 30, 0))
    analytics.track(user, "Signed Up", timestamp=when)
    if plan != "free":
        order = {"plan": plan, "total": PRICES[plan]}
        analytics.track(user, "Order Completed", order, timestamp=when)
analytics.shutdown()
