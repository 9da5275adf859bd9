"""Which versions go together. Each module holds the rules of one subject; their tables are in bakery.catalog."""

from bakery.recipe.rules import efa, envs, general, nvidia, targets

RULES = [*general.RULES, *targets.RULES, *nvidia.RULES, *efa.RULES, *envs.RULES]
