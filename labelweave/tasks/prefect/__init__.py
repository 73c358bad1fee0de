"""Recording a job in Prefect: its flow run, task runs, artifacts and events."""
