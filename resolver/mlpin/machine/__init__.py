"""The GPU, driver and platform, and the torch builds that run on them."""
