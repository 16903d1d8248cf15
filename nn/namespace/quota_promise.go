package namespace

// A writer's bytes reach the namenode only when it commits them. So that writers do not all use the
// same room, each lease gets a part of it, and the client asks when a write needs more.
//
// Room that a writer has asked for is wanted. It is about to be used, so nobody else gets it.
// Each lease also gets spare room, which saves requests. An idle writer may never use that, so
// it keeps nobody else out. A quota can therefore be exceeded by its spare room, and by no more.
const (
	spareFraction = 16       // all spare room together is at most this part of a quota
	maxSpare      = 64 << 20 // for one lease
)

// room is what has been handed out, and is not yet committed.
type room struct{ wanted, spare uint64 }

func (r *room) code(c *codec) {
	number(c, &r.wanted)
	number(c, &r.spare)
}

// promise is the room of a lease.
type promise struct {
	room         // in bytes of the file, past size
	size  uint64 // of the file, when the promise was last renewed
	parts []promisePart
}

// promisePart is what a promise takes of one quota. The promises table has their sums.
type promisePart struct {
	quota uint64 // the directory's identity
	room
}

func (p *promise) code(c *codec) {
	p.room.code(c)
	number(c, &p.size)
	list(c, &p.parts)
	for i := range p.parts {
		number(c, &p.parts[i].quota)
		p.parts[i].code(c)
	}
}

// promised returns the room that the writers under a quota have.
func (e *env) promised(quota uint64) (sum room) {
	e.getRow(promises, idKey(quota), &sum)
	return sum
}

func (e *env) addPromised(quota uint64, change room) {
	sum := e.promised(quota)
	sum = room{sum.wanted + change.wanted, sum.spare + change.spare}
	if sum == (room{}) {
		e.tables[promises].Delete(idKey(quota))
	} else {
		e.setRow(promises, idKey(quota), &sum)
	}
}

// withdraw takes a promise out of the sums.
func (e *env) withdraw(p *promise) {
	for _, part := range p.parts {
		e.addPromised(part.quota, room{-part.wanted, -part.spare})
	}
	p.parts = nil
}

// renew brings a lease's promise up to date, and grants the size that the writer wants, if that fits.
// It returns how far the file may grow, or nil if no quota limits it.
func (qs *quotas) renew(file *inode, p *promise, wantedSize uint64) *uint64 {
	if qs.level < 2 {
		return qs.room(file)
	}
	qs.withdraw(p)
	free := qs.roomBeside(file, qs.wantedUnder)
	if free == nil {
		*p = promise{}
		return nil
	}
	// The client may have used its room already, so a promise shrinks only by what is committed.
	grown := left(file.size, p.size)
	p.room, p.size = room{left(p.wanted, grown), left(p.spare, left(grown, p.wanted))}, file.size
	if wanted := left(wantedSize, file.size); wanted > p.wanted && wanted <= *free {
		p.room = room{wanted, left(p.spare, wanted-p.wanted)}
	}

	sums, spare := qs.bytesQuotasOver(file), min(left(*free, p.wanted), maxSpare)
	for _, over := range sums {
		unused := left(over.dir.quota.bytes/spareFraction, qs.promised(over.dir.identity()).spare)
		spare = min(spare, qs.fitting(file, over.names, unused/4, qs.rawLimit(unused/4)))
	}
	p.spare = max(p.spare, spare)
	for _, over := range sums {
		takes := func(bytes uint64) uint64 {
			return qs.quotaBytes(cost{bytes: bytes, raw: file.rawBytes(bytes)}.times(over.names))
		}
		part := promisePart{over.dir.identity(), room{takes(p.wanted), takes(p.spare)}}
		p.parts = append(p.parts, part)
		qs.addPromised(part.quota, part.room)
	}
	return new(min(p.wanted+p.spare, *free))
}
