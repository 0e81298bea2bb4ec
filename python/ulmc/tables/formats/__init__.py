"""One reader for each kind of file. Each gives a Table, and knows nothing of its columns' roles."""
