"""Turn layouts into shapes, and write those as PDF, SVG or PNG."""
