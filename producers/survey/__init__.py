"""A verb first looks at what an app already holds, so that it repeats nothing and undoes no erasure."""
