"""Throwaway environments, probe runs and bisection."""
