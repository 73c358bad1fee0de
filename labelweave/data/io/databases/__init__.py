"""Tables and queries of SQL databases. Only `address` may be imported without loading SQLAlchemy."""
