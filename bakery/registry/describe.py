"""A manifest in a screenful."""

from bakery.core import times, units
from bakery.core.files import Json


def component_versions(manifest: Json) -> dict[str, str]:
    components = manifest["components"].items()
    return {name: component.get("version") or component.get("source") or "" for name, component in components}


def text(manifest: Json) -> str:
    git, packages, timings = manifest["git"], manifest["packages"], manifest["timings"]
    counts = {kind: sum(map(len, packages[kind].values())) for kind in ("conda", "pip")}
    facts = {
        "image": f"{manifest['name']}  {manifest['ami_id']}  {manifest['region']}",
        **({} if manifest["available"] else {"state": "removed; only its record is left"}),
        "system": f"{manifest['os']} {manifest['arch']}, kernel {manifest['kernel'] or 'none of its own'}",
        "login": manifest["ssh_user"],
        "base": "{name}  {ami_id}".format(**manifest["base"]),
        "baked": f"{manifest['created']}{' on the local cloud' if manifest['local'] else ''}: {manifest['reason']}",
        "fingerprint": manifest["fingerprint"],
        "commit": f"{git['commit']}{' with changes' if git['dirty'] else ''}" if git else "none",
        "components": ", ".join(f"{name} {v}".strip() for name, v in component_versions(manifest).items()) or "none",
        "packages": f"{len(packages['system'])} system, {counts['conda']} conda, {counts['pip']} pip",
        "cost": units.dollars(manifest["cost"]),
        "time": times.human(timings["total"])
        + "".join(f", {role} {times.human(seconds)}" for role, seconds in timings["roles"].items()),
    }
    lines = [f"{name:12}{value}" for name, value in facts.items()]
    if manifest["pinned"]:
        lines.append(f"{'pinned':12}by {manifest['pinned']['who']} {manifest['pinned']['reason']}".rstrip())
    lines += [f"{'gate':12}{v['verdict']} at {v['when']}: {' '.join(v['reasons'])}" for v in manifest["verdicts"]]
    lines += [f"{'observed':12}{name}: {value}" for name, value in manifest["observed"].items()]
    for check in manifest["checks"]:
        why = f" ({check['detail']})" if check["status"] == "untested" else ""
        lines.append(f"{check['status']:12}{check['role']}: {check['name']}{why}")
    return "\n".join(lines)
