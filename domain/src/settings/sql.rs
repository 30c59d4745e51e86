//! What one query may use.

sections! {
    Sql {}
}
