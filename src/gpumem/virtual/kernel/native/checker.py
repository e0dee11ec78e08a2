"""The checks on one memory access. Compiled; addresses and structures are plain integers."""

from gpumem.virtual.kernel.native import layout as c
from gpumem.virtual.kernel.native import raw
from gpumem.virtual.kernel.native.locks import (
    is_lock,
    note_atomic,
    note_fence,
    ordered,
    own_history,
)

FATAL_STEPS = 4
FATAL_ACCESSES = 1 << 20
"""A card ends a kernel at its first illegal address. Here threads go on for a little, so that
the report can say how many of them do the same."""
MOST_LOST = 1 << 16
"""A thread loses at most this many stores, so one that retries until its own stays can end."""


@raw.compiled
def find(address: int) -> int:
    """The window that holds an address."""
    w = raw.worker()
    recent = w.recent + (address >> c.GRANULE_BITS & c.RECENT_WINDOWS - 1) * c.WORD
    slot, scanned = recent, 0
    while scanned <= w.known_count:
        found = raw.peek(slot)
        if found and 0 <= address - raw.window_at(found).base < raw.window_at(found).size:
            return found
        slot = w.known + scanned * c.WORD
        scanned += 1
    w.found = raw.peek(w.known)
    raw.call(w.ask, address, 0)
    raw.poke(recent, w.found)
    return w.found


@raw.compiled
def record(kind: int, tag: int, address: int, memory: int, other: int) -> None:
    """Keep the first fault of a kind at one place, and count the threads that repeat it."""
    w = raw.worker()
    if w.dry:
        return
    number = (tag >> 2) * c.FAULT_KINDS + kind
    thread = raw.thread_at(w.thread).number
    start = w.faults + number * c.FAULT_BYTES
    row = raw.fault_at(start)
    if not row.count:
        w.fault_count += 1
        row.order = w.fault_count
        row.block = w.block
        row.thread = thread
        row.tag = tag
        row.address = address
        row.memory = memory
        row.other = other
        raw.move(start + c.FAULT_NOTES, raw.worker_address() + c.WORKER_NOTES, c.NOTE_BYTES)
    last_block = w.fault_blocks + (number * w.thread_count + thread) * c.WORD
    if raw.peek(last_block) != w.block + 1:
        raw.poke(last_block, w.block + 1)
        row.count += 1


@raw.compiled
def stray(home: int, address: int, size: int, tag: int, flags: int) -> int:
    """Report an access that misses its array. Returns the live window that it lands in, or 0."""
    w = raw.worker()
    origin = raw.window_at(home)
    if origin.state == c.IGNORED:
        return 0
    found = find(address)
    target = raw.window_at(found)
    lands = target.state == c.LIVE and target.memory == origin.memory
    lands = lands and size <= target.base + target.size - address
    error = 0 if target.mapped else c.ILLEGAL_ADDRESS
    if origin.state == c.FREED:
        kind = c.USED_FREED
    elif origin.state == c.GAP and not origin.mapped and not lands:
        kind = c.NOT_DEVICE
    elif flags & c.OUTSIDE:
        kind = c.PAST_ARRAY
    elif address & flags >> c.ALIGNMENT_SHIFT:
        kind, error, lands = c.MISALIGNED, c.MISALIGNED_ADDRESS, False
    elif origin.state == c.GAP and lands:
        return found
    else:
        kind = c.PAST_BLOCK
    if error or not w.error:
        record(kind, tag, address, origin.memory, 0)
    if error and not w.dry:
        w.error = w.error or error
        w.limit = FATAL_STEPS
        w.fatal_accesses += 1
        w.stop |= w.fatal_accesses > FATAL_ACCESSES
    return found if lands else 0


@raw.compiled
def concurrent(cell: int, memory: int) -> bool:
    """Whether no barrier separates the access in a race cell from this thread's."""
    w = raw.worker()
    stamp = cell >> c.TAG_BITS
    if stamp < w.block_stamp:
        return (cell != 0) & (memory == c.GLOBAL)
    # In a kernel with syncwarp, the lanes of a warp count as one thread.
    apart = stamp ^ w.phase_stamp + raw.thread_at(w.thread).number
    return (stamp >= w.phase_stamp) & (apart > w.syncs_warps * (c.WARP - 1))


@raw.compiled
def rival(home: int, cell: int, tag: int, unchanged: bool) -> int:
    """Note this access in one race cell. Returns the access that it races with, or 0."""
    w = raw.worker()
    window = raw.window_at(home)
    mine = (w.phase_stamp + raw.thread_at(w.thread).number) << c.TAG_BITS | tag
    kind = tag & 3
    writers, readers = window.writers + cell * c.WORD, window.readers + cell * c.WORD
    writer, reader = raw.peek(writers), raw.peek(readers)
    with_writer = concurrent(writer, window.memory)
    with_reader = concurrent(reader, window.memory)
    if window.times:
        with_writer = with_writer and not ordered(writer, raw.peek(writers + window.times))
        with_reader = with_reader and not ordered(reader, raw.peek(readers + window.times))
    if kind == c.READ:
        if not with_reader:
            raw.poke(readers + window.times, w.clock)
            raw.poke(readers, mine)
        return writer if with_writer and writer & 3 != c.MONOTONE else 0
    if with_writer and kind >= c.ATOMIC and writer & 3 >= c.ATOMIC:
        return reader if with_reader and kind == c.ATOMIC else 0
    if with_writer and with_reader and kind == c.WRITE and writer & 3 == c.WRITE and not unchanged:
        # On a GPU, threads that update one element all read the old value, and one store is left.
        # Here they run one after another, so the first store stays and the others are lost.
        history = raw.history_at(own_history())
        if history.lost < MOST_LOST:
            history.lost += 1
            w.losing = 1
            return writer
    # A store that sets a counter to zero must come before every atomic, so it is remembered.
    zeroing = kind >= c.ATOMIC and writer & 3 == c.WRITE
    if not (zeroing and (window.memory == c.GLOBAL or writer >> c.TAG_BITS == mine >> c.TAG_BITS)):
        raw.poke(writers + window.times, w.clock)
        raw.poke(writers, mine)
    if with_writer:
        # Threads that all store the same value, as in `found[0] = True`, cannot disagree.
        return 0 if unchanged and writer & 3 == c.WRITE else writer
    return reader if with_reader and kind != c.MONOTONE else 0


@raw.compiled
def log(home: int, address: int, size: int, tag: int, inside: bool) -> None:
    w = raw.worker()
    thread, window = raw.thread_at(w.thread), raw.window_at(home)
    if w.dry and thread.accesses > c.LANE_ACCESSES:
        w.steps = w.limit
        return
    if w.log_count < w.log_capacity:
        start = w.log + w.log_count * c.LOG_BYTES
        row = raw.log_at(start)
        row.thread = w.block * w.thread_count + thread.number
        row.tag = tag
        row.address = address
        row.size = size
        row.inside = inside
        row.offset = address - window.base
        row.room = window.size
        raw.move(start + c.LOG_NOTES, raw.worker_address() + c.WORKER_NOTES, c.NOTE_BYTES)
    w.log_count += 1


@raw.compiled
def unwritten(bits: int, offset: int, size: int, marks: bool) -> int:
    """Test a span of the written shadow: 1 if some of it is unwritten, plus 2 if some is not."""
    result = 0
    while size > 0:
        mask = (1 << min(size, 32)) - 1 << (offset & 7)
        word = raw.peek(bits + (offset >> 3))
        result |= (word & mask != mask) + 2 * (word & mask != 0)
        if marks:
            raw.poke(bits + (offset >> 3), word | mask)
        offset += 32
        size -= 32
    return result


@raw.compiled
def tally(home: int, offset: int, size: int, kind: int) -> None:
    window = raw.window_at(home)
    if kind != c.WRITE:
        window.loads += 1
        window.bytes_loaded += size
        window.read_low = min(window.read_low, offset)
        window.read_high = max(window.read_high, offset + size)
    if kind != c.READ:
        window.stores += 1
        window.bytes_stored += size
        window.write_low = min(window.write_low, offset)
        window.write_high = max(window.write_high, offset + size)
        window.atomics += kind != c.WRITE


@raw.compiled
def fits(home: int, address: int, size: int, flags: int) -> bool:
    window = raw.window_at(home)
    offset = address - window.base
    wrong = flags & c.OUTSIDE | window.state | address & flags >> c.ALIGNMENT_SHIFT
    return (wrong == 0) & (offset >= 0) & (offset <= window.size - size)


@raw.compiled
def audit(home: int, address: int, size: int, tag: int, flags: int, value: int) -> int:
    """Update the shadows for an access that fits its window. Returns where to make it."""
    w = raw.worker()
    window = raw.window_at(home)
    offset, kind = address - window.base, tag & 3
    host = window.host + offset
    if window.written:
        state = unwritten(window.written, offset, size, kind != c.READ)
        # A record's padding is never written.
        missing = state == 1 if flags & c.WHOLE_RECORD else state != 2
        if missing and not (flags & c.NO_READ | w.error):
            record(c.UNWRITTEN, tag, address, window.memory, 0)
    tally(home, offset, size, kind)
    cell = offset >> window.cell_shift
    locking = False
    if w.locks:
        note_fence()
        locking = cell < window.cells and is_lock(window.writers + cell * c.WORD, tag)
    if cell < window.cells and w.racing and not (w.error or locking):
        unchanged = False
        if kind == c.WRITE and size <= c.WORD and raw.peek(window.writers + cell * c.WORD):
            raw.move(w.sink, host, size)
            unchanged = (raw.peek(w.sink) ^ value) << 64 - 8 * size == 0
        last = min(offset + size - 1 >> window.cell_shift, window.cells - 1)
        while cell <= last:
            other = rival(home, cell, tag, unchanged)
            if other:
                record(c.RACE, tag, address, window.memory, other)
                if w.losing:
                    w.losing, host = 0, w.sink
            cell += 1
    if w.locks and (locking or kind >= c.ATOMIC):
        note_atomic()
    return host


@raw.compiled
def check(home: int, address: int, size: int, tag: int, flags: int, value: int) -> int:
    """The host address at which to make an access. `home` is the window of its array, or 0.

    `value` is what a write of up to 8 bytes stores.
    """
    w = raw.worker()
    home = home or find(address)
    window = raw.window_at(home)
    inside = fits(home, address, size, flags)
    if inside and flags & c.ADDRESS_ONLY:
        return address
    if window.memory == c.GLOBAL:
        raw.thread_at(w.thread).accesses += 1
        if w.log_capacity:
            log(home, address, size, tag, inside)
    if not inside:
        home = stray(home, address, size, tag, flags)
        if flags & c.ADDRESS_ONLY:
            return c.IGNORED_BASE
        if not home:
            return w.sink
        window = raw.window_at(home)
    offset, stores = address - window.base, tag & 3 != c.READ
    host = window.host + offset
    if w.dry:
        return w.sink if stores and window.memory == c.GLOBAL else host
    if inside:
        return audit(home, address, size, tag, flags, value)
    if window.written:
        unwritten(window.written, offset, size, stores)
    if window.clouded and not stores:
        raw.clear(w.sink, size)
        return w.sink
    return host


@raw.compiled
def quick(home: int, address: int, size: int, tag: int, flags: int, value: int) -> int:
    """`check` for an ordinary access, short enough to inline; 0 for any other."""
    w = raw.worker()
    if not home or w.log_capacity or not fits(home, address, size, flags):
        return 0
    if flags & c.ADDRESS_ONLY:
        return address
    raw.thread_at(w.thread).accesses += raw.window_at(home).memory == c.GLOBAL
    return audit(home, address, size, tag, flags, value)


def exports() -> None:
    """Never run. It gives `quick` its types."""
    word = raw.peek(0)
    quick(word, word, word, word, word, word)
