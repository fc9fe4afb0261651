"""Results for people and for other tools: tables, plots, the page and exports."""
