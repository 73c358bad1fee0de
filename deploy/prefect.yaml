# Every flow as a deployment on a work pool of your own Prefect server. From this folder:
#   prefect work-pool create labelweave --type process
#   prefect deploy --all
#   prefect worker start --pool labelweave
name: labelweave

# The flows come from the installed package, so there is no code to fetch.
pull: []

definitions:
  pool: &pool
    name: labelweave
    job_variables:
      command: python -P -m prefect.engine
      # Relative paths in a run's parameters start here.
      working_dir: /data

deployments:
  - name: team
    entrypoint: labelweave.flows.deployed.train
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.predict
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.evaluate
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.tune
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.compare
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.retrain
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.suggest
    work_pool: *pool
  - name: team
    entrypoint: labelweave.flows.deployed.audit
    work_pool: *pool
