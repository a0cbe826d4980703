"""Every feature at three sizes, beside a peer or the floor. Each module yields its `cases()`."""
