"""What the `suggest` and `audit` flows share: reading partly tagged data, and handing rows over."""
