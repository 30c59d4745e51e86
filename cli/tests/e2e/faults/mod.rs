//! Crashes, stalls and outages.
