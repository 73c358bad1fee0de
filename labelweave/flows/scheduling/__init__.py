"""`labelweave up`, and the Prefect deployments that run jobs on a timetable."""
