"""Remote storage: RemoteFileSystem, and a Store for each URL scheme. Local jobs never import it."""
