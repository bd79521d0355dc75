"""Gathers each block's lines, whatever stands between them, and releases blocks and other
entries in the order in which they began."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from klog2otel.common.limits import MAX_BLOCK_GAP, MAX_ENTRY_BYTES, MAX_ITEMS
from klog2otel.envelopes.line import Line
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.draft import Block, Draft, KlogHeader
from klog2otel.readers.blocks.grammar import ItemLine, LineContent, OldStep
from klog2otel.readers.blocks.orphans import Orphan, Orphans
from klog2otel.readers.blocks.timing import timed_block
from klog2otel.readers.clock import Clock
from klog2otel.readers.entries import Entry
from klog2otel.records.provenance import LogName, Origin
from klog2otel.report import Notice

_OLD_BLOCK_GAP = 200  # lines; an old block may have no END, so it is over after such a gap
_SHUFFLE_GAP = 200  # lines; how far a store moves the lines of one millisecond
_MAX_WAITING = 5 * MAX_BLOCK_GAP
_MAX_ALIKE = 16  # open blocks with one number that are told apart
_OLD_BLOCK_TICKS = 2
_CUT_BLOCK_TICKS = 120
_ERROR_FIELD = re.compile(r"[ ,]err(?:or)?:")


@dataclass(slots=True)
class _Unfinished:
    """A line of a block that lacks its ending, and the lines that may continue it."""

    draft: Draft
    number: int
    text: str
    raw: str
    rest: list[tuple[str, str]]  # what stood before each piece, and the piece
    size: int = 0
    tries: int = 0

    @property
    def is_header(self) -> bool:
        return self.draft.header is None and self.text.startswith('"')


class Assembler:
    def __init__(
        self, log: LogName, clock: Clock, orphans: Orphans, notify: Callable[[Notice], None]
    ) -> None:
        self._log, self._clock, self._orphans, self._notify = log, clock, orphans, notify
        self.open: dict[str | None, list[Draft]] = {}
        self.unfinished: dict[Origin, _Unfinished] = {}
        self.waiting: deque[Draft | Block | Entry] = deque()
        self.position = 0  # counts lines, and a long one as several; the scanner advances it
        self.file = ""
        self.from_store = False  # so the file's lines may be out of order

    def add(
        self, number: str | None, text: str, raw: str, line: Line, klog: KlogHeader | None
    ) -> None:
        """Take a line of a block: `text` follows its mark, and `raw` is all of it."""
        self.end_line(line.origin)
        if text.startswith('"') and not text.startswith('""') and not text.endswith("] END"):
            self._add_header(number, text, raw, line, klog)
        elif (content := grammar.content_of(text)) is not None:
            self._place(number, content, raw, line)
        elif (mended := grammar.repaired(text)) != text:
            self.add(number, mended, raw, line, klog)
        elif text.startswith('"'):
            self._add_header(number, text, raw, line, klog)
        elif draft := self._draft_for(number, line.origin):
            pending = _Unfinished(draft, line.number, text, raw, [])
            if grammar.ITEM_START.match(text):
                self.unfinished[line.origin] = pending
            else:
                self._give_up(pending)
        else:
            self.skip(f"Trace[{number or ''}] has no header, and this line is damaged", line.number)

    def has_no_part_of(self, block: Block) -> bool:
        """Whether a block that was read in one go can be taken as it is."""
        number = str(block.number)
        return not (number in self.open or number in self._orphans.by_number)

    def continue_line(self, text: str, origin: Origin, glued: bool) -> bool:
        """Offer text with no mark as the rest of an unfinished line. True if it was taken."""
        owner = origin if origin in self.unfinished else None
        owner = owner or next((o for o in reversed(self.unfinished) if origin.covers(o)), None)
        if owner is None:
            return False
        pending = self.unfinished[owner]
        pending.rest.append(("" if glued else "\n", text))
        pending.size += len(text) + 1
        pending.draft.expires = self.position + MAX_BLOCK_GAP
        tail = "".join(piece[-100:] for _, piece in [("", pending.text), *pending.rest[-3:]])
        if grammar.ENDING.search(tail[-len(text) - 100 :]) or grammar.ENDING.search(text):
            pending.tries += 1
            if self._finish_line(pending):
                del self.unfinished[owner]
                return True
        if pending.size > MAX_ENTRY_BYTES or pending.tries > 20:
            self.end_line(owner)
        return True

    def end_line(self, origin: Origin) -> None:
        """A new entry began, so an unfinished line will stay so."""
        if self.unfinished and origin in self.unfinished:
            self._give_up(self.unfinished.pop(origin))

    def skip(self, reason: str, line: int) -> None:
        self._notify(Notice("skipped", reason, self.file, line))

    def tick(self) -> None:
        """Time passes in a live log. A block that waits for its END holds nothing else up."""
        drafts = [item for item in self.waiting if isinstance(item, Draft)]
        for draft in drafts:
            draft.idle_ticks += 1
            may_be_whole = draft.duration_ns is not None or draft.has_old_steps
            if draft.idle_ticks >= (_OLD_BLOCK_TICKS if may_be_whole else _CUT_BLOCK_TICKS):
                draft.expires = 0
        stuck = {id(d): d for d in drafts if d.expires > self.position and d.idle_ticks > 1}
        others = [item for item in self.waiting if id(item) not in stuck]
        self.waiting.clear()
        self.waiting.extend([*others, *stuck.values()])

    def release(self, everything: bool = False) -> list[Block | Entry]:
        released: list[Block | Entry] = []
        waiting = self.waiting
        while waiting:
            first = waiting[0]
            if not isinstance(first, Draft):
                released.append(first)
            elif first.expires <= self.position or everything or len(waiting) > _MAX_WAITING:
                if block := self._close(first):
                    released.append(block)
            else:
                break
            waiting.popleft()
        return released

    def _add_header(
        self, number: str | None, text: str, raw: str, line: Line, klog: KlogHeader | None
    ) -> None:
        lines, expires = [(line.number, raw)], self.position + MAX_BLOCK_GAP
        draft = Draft(number, line, self.file, klog, self._clock, lines, expires, self.from_store)
        header = draft.read_header(text) or draft.read_header(grammar.repaired(text))
        alike = self.open.setdefault(number, [])
        for earlier in alike:
            if header and earlier.header == header and earlier.duration_ns is None:
                earlier.repeated, earlier.damage, earlier.rows = True, None, []
                del earlier.lines[1:]
                return
            if earlier.has_old_steps and earlier.line.origin == line.origin:
                earlier.expires = 0
        if len(alike) >= _MAX_ALIKE:
            alike.pop(0).expires = 0
        alike.append(draft)
        self.waiting.append(draft)
        if header is None:
            self.unfinished[line.origin] = _Unfinished(draft, line.number, text, raw, [])
        elif number in self._orphans.by_number:
            self._adopt(draft)

    def _adopt(self, draft: Draft) -> None:
        orphans = self._orphans.take(draft.number)
        ends = [o.content for o in orphans if isinstance(o.content, int)]
        total = draft.header.total_ns if draft.header else None
        if ends:
            belong = total is not None and all(draft.ends_after(end) for end in ends)
        else:  # with no END to prove it, only lines from just before count
            near = range(draft.line.number - _SHUFFLE_GAP, draft.line.number + _SHUFFLE_GAP)
            belong = all(o.file == draft.file and o.line in near for o in orphans)
        if not belong or draft.number is None:
            for orphan in orphans:
                self._orphans.report(draft.number, orphan)
            return
        draft.shuffled = draft.repeated = True
        for orphan in orphans:
            self._append(draft, orphan.content, orphan.text, orphan.line)

    def _draft_for(
        self, number: str | None, origin: Origin, end: int | None = None
    ) -> Draft | None:
        drafts = self.open.get(number, [])
        if len(drafts) == 1:
            return drafts[0] if end is None or drafts[0].ends_after(end) else None
        drafts = [d for d in drafts if d.line.origin == origin] or drafts
        drafts = [d for d in drafts if d.duration_ns is None and d.expires] or drafts
        chosen = next((d for d in reversed(drafts) if end is None or d.ends_after(end)), None)
        if chosen and chosen is not drafts[-1]:
            self._untangle(drafts[drafts.index(chosen) :])
        return chosen

    def _untangle(self, drafts: list[Draft]) -> None:
        """Blocks with one number and origin were interleaved, so their items have no owner."""
        if any(draft.rows for draft in drafts[1:]):
            for draft in drafts:
                draft.damage = "it is interleaved with another block of the same number"
            for draft in drafts[1:]:
                for number, _ in draft.lines[1:]:
                    self.skip(f"this line fits several blocks numbered {draft.number}", number)
                draft.rows.clear()
                del draft.lines[1:]

    def _place(self, number: str | None, content: LineContent, raw: str, line: Line) -> None:
        end = content if isinstance(content, int) else None
        if draft := self._draft_for(number, line.origin, end):
            self._append(draft, content, raw, line.number)
        else:
            ended = 0
            if isinstance(content, ItemLine):
                ended = self._clock.on_current_day(content.time_of_day_ns, line)
            orphan = Orphan(content, self.file, line.number, raw, self._log, line.origin, ended)
            self._orphans.add(number, orphan)

    def _append(self, draft: Draft, content: LineContent, raw: str, number: int) -> None:
        ended = draft.duration_ns is not None
        draft.idle_ticks = 0
        if isinstance(content, int):
            draft.duration_ns = content
            draft.expires = self.position + _SHUFFLE_GAP * (draft.repeated or self.from_store)
            if ended:
                return
        elif (draft.repeated or ended) and content in draft.rows[-100:]:
            return
        elif len(draft.rows) >= MAX_ITEMS:
            draft.damage = f"it has more than {MAX_ITEMS:,} items"
            draft.expires = self.position + MAX_BLOCK_GAP
            self.skip(f"Trace[{draft.number}] has more than {MAX_ITEMS:,} items", number)
            return
        else:
            draft.rows.append(content)
            if ended:
                draft.shuffled = True
            else:
                gap = _OLD_BLOCK_GAP if type(content) is OldStep else MAX_BLOCK_GAP
                draft.expires = self.position + gap
        draft.lines.append((number, raw))

    def _finish_line(self, pending: _Unfinished) -> bool:
        """A break inside an error is its own newline; any other was made by wrapping."""
        draft = pending.draft
        in_error = bool(_ERROR_FIELD.search(pending.text))
        for joint in ("\n", "", " ") if in_error else ("", " ", "\n"):
            rest = "".join((before and joint) + piece for before, piece in pending.rest)
            if pending.is_header:
                if draft.read_header(pending.text + rest):
                    draft.lines[0] = (pending.number, pending.raw + rest)
                    return True
            elif item := grammar.ITEM.match(pending.text + rest):
                self._append(draft, ItemLine(*item.groups("")), pending.raw + rest, pending.number)
                return True
        return False

    def _give_up(self, pending: _Unfinished) -> None:
        draft = pending.draft
        if pending.is_header:
            draft.read_cut_header(pending.text)
        else:
            draft.rows.append(None)
            draft.damage = f"line {pending.number} is cut or damaged"
            self.skip(f"this line of Trace[{draft.number}] is cut or damaged", pending.number)
        for _, piece in pending.rest:
            if "Trace[" in piece:
                self.skip("this text follows a cut line", pending.number)

    def _close(self, draft: Draft) -> Block | None:
        for origin in [o for o, pending in self.unfinished.items() if pending.draft is draft]:
            self.end_line(origin)
        alike = self.open.get(draft.number, [])
        if draft in alike:
            alike.remove(draft)
            if not alike:
                del self.open[draft.number]
        if draft.duration_ns is None and MAX_BLOCK_GAP <= draft.expires <= self.position:
            if not draft.has_old_steps:
                draft.damage = draft.damage or f"no END line follows within {MAX_BLOCK_GAP:,} lines"
        block = timed_block(draft)
        if block is None:
            reason = f"Trace[{draft.number or ''}] is too damaged to tell when it ran"
            for number, _ in draft.lines:
                self._notify(Notice("skipped", reason, draft.file, number))
        return block
