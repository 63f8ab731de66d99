"""The facts that mlpin ships: rules, tasks, hardware tables, probes, recorded runs and what was derived from wheels."""
