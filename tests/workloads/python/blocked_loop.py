"""Three tasks each make a request ready to go on, and then keep the event loop from it."""

import asyncio
import select
import time


async def request(reply):
    await reply.wait()


def save():
    time.sleep(0.1)


async def sleeper(reply):
    reply.set()
    save()


async def poller(reply):
    reply.set()
    select.select([], [], [], 0.1)


async def cruncher(reply):
    reply.set()
    until = time.thread_time() + 0.2
    while time.thread_time() < until:
        sum(range(1000))


async def polite(reply):
    reply.set()


async def main():
    for other in [polite] * 20 + [sleeper, poller, cruncher]:
        reply = asyncio.Event()
        await asyncio.gather(request(reply), other(reply))
    await asyncio.sleep(0.05)


asyncio.run(main())
