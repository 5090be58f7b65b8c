"""Pictures and exports of graphs: one layout, then writers for pages and for yEd and Gephi."""
