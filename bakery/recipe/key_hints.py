"""What to say to a key that Packer, Ansible or a workflow has, and that no spelling would lead to ours."""

_SCRIPTS = "Shell steps go under `scripts`, as files or as `run` text: see `bakery docs scripts`."
_ENV = "Variables of the image's shells go under `env`, those of your roles under `vars`, and tokens under `secrets`."
_ROLES = "Ansible goes under `roles`, as a list of role folders: see `bakery docs roles`."
_BASE = "The image to bake on goes under `base`, as `ami`, as `ssm`, or as `name` with `owner`."
_PACKAGES = "The system's packages go under `components: {devtools: {packages: [NAME]}}`."
_PYTHON = "Python packages go into an env of the component `conda`: see `bakery docs python`."
_UPGRADE = "The distribution's updates go under `upgrade`, as `security` or `all`: see `bakery docs upgrades`."
_SCAN = "What is to block `stable` goes under `scan`, as `fail_on` and `waive`: see `bakery docs scanning`."
_SETTING = "What belongs to the account, and not to the image, goes into bakery.toml: see `bakery docs settings`."
_RUN = "A script's text goes under `run`, as one text. Write `run: |` for several lines."
_USER = "Say who runs it with `user: root`, which is the default, or `user: login`."

_VARIABLES = ("environment", "environment_vars", "environment_variables", "env_vars", "envs")

OF_A_RECIPE = {
    **dict.fromkeys(("shell", "script", "inline", "run", "commands", "steps", "runcmd", "user_data"), _SCRIPTS),
    **dict.fromkeys(("provisioners", "provisioner"), "They are `files`, `scripts` and `roles`, and run in that order."),
    **dict.fromkeys((*_VARIABLES, "variables"), _ENV),
    **dict.fromkeys(("ansible", "playbook", "playbook_file", "tasks"), _ROLES),
    **dict.fromkeys(("source_ami", "source_ami_filter"), _BASE),
    **dict.fromkeys(("packages", "apt", "dnf", "yum"), _PACKAGES),
    **dict.fromkeys(("update", "updates", "patch", "package_upgrade", "repo_upgrade"), _UPGRADE),
    **dict.fromkeys(("fail_on", "waivers", "vulnerabilities"), _SCAN),
    **dict.fromkeys(("pip", "conda", "python", "requirements", "dependencies"), _PYTHON),
    **dict.fromkeys(("region", "profile", "subnet", "subnet_id", "ami_regions", "kms_key_id"), _SETTING),
    **dict.fromkeys(("name", "ami_name"), "A recipe is named by its file, and its images by the recipe and a version."),
    "instance_type": "The builder's is `builder.instance_type`, and those that the image is for are `targets`.",
}

OF_A_SCRIPT = {
    **dict.fromkeys(("inline", "shell", "command", "cmd"), _RUN),
    **dict.fromkeys(("script", "scripts", "path", "src", "source"), "A script's path goes under `file`, one an entry."),
    **dict.fromkeys(("become", "become_user", "sudo", "execute_command"), _USER),
    **dict.fromkeys(
        (*_VARIABLES, "env"), "Every script gets the recipe's `env` and `secrets`. Export any other in it."
    ),
    **dict.fromkeys(("args", "arguments"), "Copy the script with `files`, and call it with its arguments from `run`."),
}
