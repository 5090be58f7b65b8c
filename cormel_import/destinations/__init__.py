"""Where any source's graph can go: a CSV folder, an export, a new database or a running one."""
