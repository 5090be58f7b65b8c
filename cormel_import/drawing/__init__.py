"""Draw graphs: `layout` positions them, `render` makes pictures, and `export` feeds other tools."""
