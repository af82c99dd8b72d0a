"""The kinds `local` and `none`, which run on this machine with the user's own toolchains."""
