"""The dashboard: pages that the server renders, and that the event feed keeps current.

Each module of `pages` lists its `PAGES`. A page reads through the gateway's handlers, and its forms post to the API.
Nothing here but `access`, `mount` and `previews` is imported until a page is asked for.
"""
