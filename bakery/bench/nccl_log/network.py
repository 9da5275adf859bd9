"""What the lines of NCCL and its plugin prove about the network that a run used."""

import re
from collections import defaultdict

_USING = re.compile(r"Using network (?P<name>\w[\w .+-]*)")
_CHANNEL = re.compile(r"via NET/(?P<name>\w[\w .+-]*)(?P<device>/\d+(?:\(\d+\))?(?P<gpudirect>/G)?)?")
_PROVIDER = re.compile(r"Selected [Pp]rovider is (?P<name>[\w;-]+)(?:[^()]{0,200}\(found (?P<nics>\d{1,9}) nics)?")
_DUPLICATES = re.compile(r"DUP_CONNS of (?P<each>[1-9]\d{0,8}) changing device count to (?P<total>\d{1,9})")
# The end of a line whose head is lost still counts against a run, though never for it.
_SOCKET_ENDING = re.compile(r"work Socket *$|NET/Socket/\d+(?:\(\d+\))?(?:/Shared)? *$")
_PROVIDER_ENDING = re.compile(r"is (?P<name>[\w;-]{1,100})(?:, fabric is \S+)? \(found \d+ nics\) *$")

_PLUGIN_NAMES = ("Libfabric", "AWS Libfabric", "OFI")


def _is_efa(provider: str) -> bool:
    """Whether a provider is EFA. Of a layered name such as efa;ofi_rxr, the first part drives the device."""
    return provider.partition(";")[0] == "efa"


def _is_plugin(network: str) -> bool:
    return network.endswith(("Libfabric", "OFI"))


def _begins_alike(name: str, whole: str) -> bool:
    """Whether the name may be the start of the whole one, with or without other text run into it."""
    return whole.startswith(name[:3])


def not_efa(networks: list[str], providers: list[str]) -> list[str]:
    """The names among these that are neither the plugin nor EFA."""
    return [name for name in networks if not _is_plugin(name)] + [name for name in providers if not _is_efa(name)]


class Network:
    """Gathers the networks, providers and devices that a log's lines name."""

    def __init__(self) -> None:
        self.networks: set[str] = set()
        self.providers: set[str] = set()
        # Each of these is by host. A line that does not name its host is under "".
        self._nics: dict[str, set[int]] = {}
        self._real_nics: dict[str, dict[int, int]] = defaultdict(dict)  # for each count that includes duplicates
        self._gpudirect: dict[str, bool] = defaultdict(bool)

    def read(self, text: str, host: str) -> None:
        """Take in one line, or what is left of one. `host` is empty if it is not known."""
        if "NCCL INFO" not in text:
            self._read_ending(text)
            return
        for using in _USING.finditer(text):
            self._add_network(using["name"].strip())
        for channel in _CHANNEL.finditer(text):
            self._add_network(channel["name"])
            if channel["device"]:
                self._gpudirect[host] |= bool(channel["gpudirect"])
        for provider in _PROVIDER.finditer(text):
            self._add_provider(provider["name"].lower(), provider["nics"], host)
        for duplicates in _DUPLICATES.finditer(text):
            total = int(duplicates["total"])
            self._real_nics[host][total] = total // int(duplicates["each"])

    def _read_ending(self, text: str) -> None:
        if _SOCKET_ENDING.search(text):
            self.networks.add("Socket")
        elif (provider := _PROVIDER_ENDING.search(text)) and "efa" not in text.lower():
            self.providers.add(provider["name"].lower())

    def _add_network(self, name: str) -> None:
        """A torn Socket counts as Socket, and the plugin's name, if torn, counts for nothing."""
        if _begins_alike(name, "Socket"):
            self.networks.add("Socket")
        elif _is_plugin(name) or not any(_begins_alike(name, plugin) for plugin in _PLUGIN_NAMES):
            self.networks.add(name)

    def _add_provider(self, name: str, nics: str | None, host: str) -> None:
        torn_in_efa = not nics and not _is_efa(name) and _begins_alike(name, "efa")
        if torn_in_efa:
            return
        self.providers.add(name)
        if _is_efa(name):
            counts = self._nics.setdefault(host, set())  # old plugins give no count, and their host is still listed
            if nics:
                counts.add(int(nics))

    def transport(self) -> str:
        """The transport that was used: efa, socket, other or unknown.

        A plugin that loaded, or even chose EFA, proves nothing until NCCL uses it.
        """
        if "Socket" in self.networks:
            return "socket"
        if not self.networks:
            return "unknown"
        if not_efa(list(self.networks), list(self.providers)):
            return "other"
        if not self.providers:
            return "unknown"
        return "efa"

    def efa_devices(self) -> dict[str, int | None]:
        """The fewest devices that a rank on each host found.

        The plugin's count is from before it groups devices by GPU, as on p5, but from after it duplicates them, as on
        p3dn.
        """
        devices: dict[str, int | None] = {}
        for host, counts in self._nics.items():
            real = self._real_nics[host]
            devices[host] = min((real.get(count, count) for count in counts), default=None)
        if len(devices) > 1:
            devices.pop("", None)
        return devices

    def gpudirect(self) -> bool | None:
        """Whether each host with channels over the network has one with GPUDirect RDMA. None if no host has any.

        NCCL decides for each channel, and by stricter rules for sending, so one without it is no fault.
        """
        if "Socket" in self.networks:
            return False
        by_host = [used for host, used in self._gpudirect.items() if host]
        if by_host:
            return all(by_host)
        return self._gpudirect.get("")
