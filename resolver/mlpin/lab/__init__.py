"""Throwaway environments, probe runs, bisection and the knowledge refresh."""
