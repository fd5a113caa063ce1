"""Reading and writing photos, videos and directories of them."""
