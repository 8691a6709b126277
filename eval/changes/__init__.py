"""The histories in which a user may change their mind, and the fitting of the scorer that tells whether they did."""
