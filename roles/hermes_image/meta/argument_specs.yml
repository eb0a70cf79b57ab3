argument_specs:
  main:
    short_description: The sandbox's image, pulled, loaded or built ahead of time, on an engine that enforces limits
    options:
      hermes_image_name:
        description: The reference to pull, or the name that a loaded or built image gets.
        required: true
      hermes_image_id:
        description:
          - The id that an earlier run reported as C(held). While the engine has that image, nothing is fetched.
          - The name is put back on it, in the account's own engine or under C(localhost/hermes-stacks/).
        default: ""
      hermes_image_engine:
        description: The engine's command.
        type: list
        elements: str
        default: [docker]
      hermes_image_account:
        description: Who uses the engine. Empty for the login.
        default: ""
      hermes_image_rootless:
        description: Whether the account has an engine of its own.
        type: bool
        default: false
      hermes_image_limits:
        description: The limits that the engine must be able to enforce.
        type: list
        elements: str
        choices: [cpus, memory, processes]
        default: []
      hermes_image_variables:
        description: The engine's environment, for a proxy.
        type: dict
        default: {}
      hermes_image_archive:
        description: A file from C(docker save), on the controller.
        type: path
        default: ""
      hermes_image_build:
        description: A folder with a Dockerfile, on the controller.
        type: path
        default: ""
      hermes_image_fetcher:
        description:
          - Who pulls or builds. C(root) uses the same engine as the account.
          - C(builder) is the account for builds, with an engine that lasts for this one image.
        choices: [account, builder, root]
        default: account
      hermes_image_reference:
        description: What the builder pulls, if not C(hermes_image_name). A digest does not survive the handover.
      hermes_image_daemon_config:
        description: Keys for the builder's Docker daemon, such as C(registry-mirrors).
        type: dict
        default: {}
      hermes_image_login_pipe:
        description: A named pipe on the host that holds a registry's login, as JSON with C(Username) and C(Secret).
        default: ""
