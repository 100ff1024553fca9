"""Ways to damage bytes, text and protobuf messages, whatever their format."""

import math
import re
from contextlib import suppress

INTEGERS = [0, 1, -1, 2, -2, 3, 4, 5, 7, 9, 33, 255, -128, 1000, 65536]
INTEGERS += [2**31 - 1, -(2**31), 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-40, 1e9, 3e38, math.inf, -math.inf, math.nan]
NAMES = ["", "absent", "a:b:c", ":", "^", "../x", "\0", "\x1b[2J\r", '"{}%s\\', "名 é", "n" * 5000]


def garbled(random, data, other):
    """Cut off, overwritten, with a part left out or repeated, or spliced with the other."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        at, length = random.randrange(len(data) + 1), random.choice([1, 2, 4, 8, 64])
        match random.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[at : at + length] * random.choice([1, 2, 1000])
            case 3:
                data[at:] = other[random.randrange(len(other) + 1) :]
            case 4:
                data[at : at + length] = random.randbytes(length)
            case 5:
                word = random.choice(INTEGERS) % 2**32
                data[at & ~3 : (at & ~3) + 4] = word.to_bytes(4, "little")
            case _:
                data[at : at + 1] = bytes(x ^ 1 << random.randrange(8) for x in data[at : at + 1])
    return bytes(data)


def reworded(random, data):
    """Text with another number or word, or with a line left out, repeated or moved."""
    text = data.decode()
    if random.random() < 0.25:
        lines = text.splitlines(keepends=True)
        line = lines.pop(random.randrange(len(lines)))
        for _ in range(random.randrange(3)):
            lines.insert(random.randrange(len(lines) + 1), line)
        return "".join(lines).encode()
    pattern = random.choice([r"(?<![A-Za-z_\d])-?\d+", r"[A-Za-z_][\w.]*"])
    if not (found := list(re.finditer(pattern, text))):
        return data
    old = random.choice(found)
    new = random.choice(found)[0] if old[0][-1:].isalpha() else str(random.choice(INTEGERS))
    return (text[: old.start()] + new + text[old.end() :]).encode()


def another(random, value, peers):
    """A value of the same type: an extreme one, or one that the file has in a like place."""
    if peers and random.random() < (0.7 if isinstance(value, str) else 0.2):
        return random.choice(peers)
    match value:
        case bool():
            return not value
        case int():
            return random.choice([value + 1, value - 1, *random.sample(INTEGERS, 6)])
        case float():
            return random.choice(FLOATS)
        case str():
            return random.choice(NAMES)
    return garbled(random, value, b"")


def change_list(random, items, peers):
    """Leave out, repeat or replace items. Those that are tables can only change places."""
    at = random.randrange(len(items))
    match random.randrange(8):
        case 0:
            del items[at]
        case 1:
            items.extend([items[at]] * random.choice([1, 1, 1, 40]))
        case 2:
            items.reverse()
        case _ if isinstance(items[at], int | float | str | bytes):
            items[at] = another(random, items[at], peers)
        case _:
            items.insert(random.randrange(len(items)), items.pop(at))


def _items(repeated):
    """A map has no order of its own."""
    return [repeated[key] for key in sorted(repeated)] if hasattr(repeated, "keys") else repeated


def _fields(message):
    """Each field that is set, at any depth, after the message that has it."""
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for item in _items(value) if field.is_repeated else [value]:
                yield from _fields(item) if hasattr(item, "ListFields") else ()


def _change_field(random, message, field, value, peers):
    if random.random() < 0.1:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key = random.choice(sorted(value))
        if isinstance(value[key], str):
            value[key] = another(random, value[key], peers)
        else:
            del value[key]
    elif field.is_repeated:
        change_list(random, value, peers)
    elif field.message_type:
        value.ParseFromString(random.choice(peers).SerializeToString(deterministic=True))
    elif field.enum_type or field.name in ("elem_type", "data_type"):
        setattr(message, field.name, random.randrange(25))
    else:
        setattr(message, field.name, another(random, value, peers))


def change_message(random, message):
    """Names that change places make cycles, dangling names and recursive functions."""
    for _ in range(random.choice([1, 1, 2, 3])):
        if not (fields := list(_fields(message))):
            break
        kind = random.choice(sorted({field.full_name for _, field, _ in fields}))
        alike = [x for x in fields if x[1].full_name == kind]
        owner, field, value = random.choice(random.choice([alike, fields]))
        values = (x for _, other, x in fields if other.full_name == field.full_name)
        peers = [x for each in values for x in (_items(each) if field.is_repeated else [each])]
        with suppress(ValueError, TypeError):  # the value does not fit the field
            _change_field(random, owner, field, value, peers)
    return message
