"""The network between the sites of `compose/stack drill sites`: it delays packets, and loses some.

Usage: relay.py SOCKET SITE... HUB

Each number gets a TUN device, `link-NUMBER`, and the packets for the address that ends in it. Only
packets between two sites are delayed. A datagram of JSON on SOCKET replaces the `Conditions`.
"""

import fcntl
import json
import os
import select
import socket
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

TUNSETIFF = 0x400454CA
IFF_TUN_WITHOUT_HEADER = 0x1001
MAX_PACKET_BYTES = 65_535
# More are dropped, as by any router.
MAX_DELAYED_PACKETS = 10_000
# Linux gives outgoing connections ports from here up, and every server listens below.
FIRST_CLIENT_PORT = 32_768


@dataclass
class Conditions:
    round_trip_ms: float = 0
    # Each is a sender and a receiver, between which every packet is lost.
    cut: list[list[int]] = field(default_factory=list)
    # Each is a sender, a receiver and a port. The sender reaches no server from that port up.
    blocked: list[list[int]] = field(default_factory=list)

    def loses(self, sender: int, receiver: int, packet: bytes) -> bool:
        header_bytes = 4 * (packet[0] & 0xF)
        port = int.from_bytes(packet[header_bytes + 2 : header_bytes + 4])
        return [sender, receiver] in self.cut or any(
            link == [sender, receiver] and first_port <= port < FIRST_CLIENT_PORT
            for *link, first_port in self.blocked
        )


def open_link(number: int) -> int:
    link = os.open("/dev/net/tun", os.O_RDWR)
    request = struct.pack("16sH22x", f"link-{number}".encode(), IFF_TUN_WITHOUT_HEADER)
    fcntl.ioctl(link, TUNSETIFF, request)
    return link


def deliver(link: int, packet: bytes) -> None:
    # A device that is not up yet takes nothing.
    with suppress(OSError):
        os.write(link, packet)


def relay(control: socket.socket, links: dict[int, int], hub: int) -> None:
    senders = {link: number for number, link in links.items()}
    conditions = Conditions()
    delayed: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0, delayed[0][0] - time.monotonic()) if delayed else None
        for ready in select.select([control.fileno(), *senders], [], [], wait)[0]:
            if ready not in senders:
                conditions = Conditions(**json.loads(control.recv(MAX_PACKET_BYTES)))
                continue
            packet = os.read(ready, MAX_PACKET_BYTES)
            is_ipv4, sender, receiver = packet[0] >> 4 == 4, senders[ready], packet[19]
            if not is_ipv4 or receiver not in links or conditions.loses(sender, receiver, packet):
                continue
            if hub in (sender, receiver):
                deliver(links[receiver], packet)
            elif len(delayed) < MAX_DELAYED_PACKETS:
                due = time.monotonic() + conditions.round_trip_ms / 2 / 1000
                delayed.append((due, links[receiver], packet))
        while delayed and delayed[0][0] <= time.monotonic():
            deliver(*delayed.popleft()[1:])


def main(path: str, *numbers: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
        control.bind(path)
        links = {int(number): open_link(int(number)) for number in numbers}
        print("ready", flush=True)
        relay(control, links, hub=int(numbers[-1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
