#!/usr/bin/env bash
# Shows that the protocol simulation finds bugs: it must fail with each of these planted in turn.
# An argument is a regular expression, and chooses the bugs whose descriptions match it.
set -euo pipefail
cd "$(dirname "$0")"
chosen=${1:-.} missed=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

plant() {
	local what=$1 file=$2 edit=$3
	[[ $what =~ $chosen ]] || return 0
	sed "$edit" "$file" >"$scratch/planted.go"
	if cmp -s "$file" "$scratch/planted.go"; then
		echo "the edit for '$what' no longer applies to $file" >&2
		missed=1
		return
	fi
	printf '{"Replace": {"%s": "%s"}}' "$file" "$scratch/planted.go" >"$scratch/overlay.json"
	go test -trimpath -vet=off -overlay "$scratch/overlay.json" -run Simulation . -schedules 10000 >"$scratch/log" 2>&1 || true
	if ! grep -q 'repeat with' "$scratch/log"; then
		cat "$scratch/log" >&2
		echo "not caught: $what" >&2
		missed=1
		return
	fi
	echo "caught: $what ($(grep -o -- '-seed [0-9]*' "$scratch/log"))"
}

plant "sequence numbers compared without wrapping" send.go 's/int32(ack-seq) >= 0/ack >= seq/'
plant "an early frame accepted twice" internal/reliable/receiver.go 's/>>((ahead-1)%64)&1 != 0/>>((ahead-1)%64)\&1 == 2/'
plant "a probe's answer ignored" internal/conn/ack.go 's/if ack.Echo && /if false \&\& /'
plant "a write or send passes a long read" order.go 's/case p.longReads == 0 || op.verb == Read:/case true:/'
plant "a queue pair's write passes a long read" order.go 's/return op != nil && op.started/return op != nil \&\& false/'
plant "a short send passes a long read" send.go 's/ p.longReads == 0 && p.onTrial == nil &&//'
plant "an atomic operation changes what may be resent" order.go 's/{&p.reads.queue, &p.unackedResponses}/{\&p.reads.queue}/'
plant "an atomic operation waits for a bulk read" order.go 's/bulkReadBytes = 32 << 10/bulkReadBytes = 32 << 20/'
plant "short results queue behind bulk data" rma.go 's/p.respond(&p.results,/p.respond(\&p.bulk,/'
plant "parked sends resume out of order" park.go 's/p.main.queue.Prepend(front)/front.Prepend(p.main.queue); p.main.queue = front/'
plant "a new receive does not seek" recv.go '/e.seekFor(r)/d'
plant "a hint is ignored" seek.go 's/p.ask(question{pattern: hint})//'
plant "credit is granted beyond the budget" budget.go 's/case bytes <= p.affordable():/case bytes > 0:/'
plant "frames on a rail that a new route lacks are not sent again" internal/conn/route.go '/c.sender.Reroute()/d'
plant "distant hosts never hear of a cut" internal/link/sim/tables.go 's/isIn\[i\] = !cable/isIn[i] = int(cable.A) != host \&\& int(cable.B) != host || !cable/'
plant "a mark closes a window for good" internal/reliable/congestion.go 's/ && on.flying >= int(on.window.frames)//'
plant "a read that never starts stays counted" send.go '/^func (p \*Peer) failForMemory/,/^}/s/op.isLongRead()/false/'

plant "grants: a found message stays parked while it is pulled" seek.go 's/if found.Address != 0 &&/if false \&\&/'
plant "grants: one outlasts its operation" send.go 's/if op.grant != nil {/if false {/'
plant "grants: one outlasts its region" memory.go '/e.revokeRegion(r)/d'
plant "grants: a request follows an offer at once" order.go 's/case q.lastOffer != 0 && p.awaitsOffer(q), /case /'
plant "grants: an atomic operation changes what is being pushed" order.go 's/return p.isBeingPushed(memory)/return false/'
plant "grants: a failed pull counts as whole" grant.go 's/transferEnded(f.peer, status == wire.FetchOK)/transferEnded(f.peer, true)/'
plant "grants: a withdrawn lease forgets its reports" lease.go 's/revoke(link.Hold)/revoke(link.End)/'
plant "grants: a leased operation passes a message" leased.go 's/ && p.conn.IsAcknowledged(p.afterLastMessage)//'
plant "grants: lost bytes are not fetched again" internal/fetch/slot.go 's/s.offset += report.Position/s.offset += s.fetch.Length/'
plant "grants: a write's last word does not wait" internal/fetch/queue.go 's/ && i == 0 && t.busy == 0:/ \&\& i == 0:/'
plant "grants: a write overtakes one that it overlaps" internal/fetch/queue.go 's/if t.IsWrite && q.wouldOvertake/if false \&\& q.wouldOvertake/'
plant "grants: a write goes on behind one that failed" internal/fetch/queue.go 's/(other == t || t.IsWrite)/other == t/'
plant "grants: a write's last word takes the direct ring" internal/fetch/slot.go '/s.fetch.Way = min(s.fetch.Way, wire.DirectSend)/d'
plant "grants: a peer's dma-buf is not fetched by the direct ring" internal/fetch/slot.go 's/ && s.fetch.Way < wire.DirectReceive/ \&\& false/'

# These break the rules of the module, in its model.
model=internal/link/virtual
plant "grants: a landing takes an earlier fetch's frame" $model/sink.go 's/if f.Number != a.report.Number || a.state == closed/if a.state == closed/'
plant "grants: a late fetch opens a landing again" $model/sink.go 's/ || f.Number < a.report.Number//'
plant "grants: revoking does not wait for the controller" $model/module.go '/m.waitForFrames(g)$/d'
plant "runs: a landing goes on after a gap" $model/sink.go 's/if f.Position != a.report.Position || /if /'
plant "runs: a trailer takes the frames of another run" $model/run.go 's/ || skipped != len(l.run)/ || skipped < len(l.run)/'
plant "runs: a repeated frame stands in for a lost one" $model/run.go 's/ && f.eof == bareEOF(len(l.run))//'
plant "runs: the direct ring holds the pages of two ports" $model/direct_rx.go 's/if a.grant.port != .* {/if false {/'
plant "runs: the direct ring ignores a marker's order" $model/direct_rx.go 's/case b.came != b.due:/case b.came.eof != b.due.eof || b.came.size != b.due.size:/'
plant "runs: a marker vouches for frames that were not due" $model/direct_rx.go 's/d.finish(b.landing, !d.isBroken)/d.finish(b.landing, b.came == b.due)/'
plant "runs: a late order is carried out" $model/direct_tx.go 's/int32(f.link-d.heard) <= 0/f.link == d.heard/'
exit $missed
