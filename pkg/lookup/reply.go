package lookup

import (
	"bytes"
	"context"
	"errors"
	"io"

	"k8s.io/client-go/rest"

	"pawl/internal/fair"
	"pawl/internal/jsonsize"
	"pawl/internal/safeerr"
)

const (
	// maxReplyBytes bounds the reply to one call, whatever the config's maxContextSize.
	maxReplyBytes = 32 << 20
	// receiveWindow is how much of a reply the Kubernetes client takes in before anyone reads it.
	receiveWindow = 4 << 20
	// usualObjectBytes is the deposit for a read of one object. Few are larger.
	usualObjectBytes = 1 << 20
	// chunkBytes is how much of a reply is read and paid for at a time.
	chunkBytes = 256 << 10
)

var errReplyTooLarge = safeerr.New("the reply is larger than the reply size limit of 32 MiB")

// bill charges the memory of one reply to the work that asked for it, before that memory is taken.
type bill struct {
	ctx  context.Context
	paid int64
}

// set changes the charge to that many bytes.
func (b *bill) set(bytes int64) error {
	switch err := fair.Charge(b.ctx, bytes-b.paid); {
	case errors.Is(err, fair.ErrTooMuch):
		return failed(safeerr.New(safeerr.Public(err.Error())))
	case err != nil:
		return failed(safeerr.Errorf("no room in this namespace's share of the memory for lookups: %w", err))
	}
	b.paid = bytes
	return nil
}

func (b *bill) refund() { _ = b.set(0) } // a refund cannot fail

// read takes in a reply of at most limit bytes. What stays charged is the room to decode it.
func (b *bill) read(reply io.Reader, limit int64) ([]byte, error) {
	data, err := b.receive(io.LimitReader(reply, limit+1), limit)
	if err == nil && fair.Metered(b.ctx) {
		err = b.set(int64(len(data)) + jsonsize.Decoded(data))
	}
	if err != nil {
		b.refund()
		return nil, err
	}
	return data, nil
}

// receive pays twice for each chunk before it reads it, since they are joined in the end. A deposit covers the first
// one. It does not cover more, because the client takes in that much ahead of a reader that waits for room.
func (b *bill) receive(reply io.Reader, limit int64) ([]byte, error) {
	var chunks [][]byte
	var count int64
	first := max(b.paid, 2*chunkBytes)
	for chunk := new(bytes.Buffer); ; chunk = bytes.NewBuffer(make([]byte, 0, chunkBytes+bytes.MinRead)) {
		if err := b.set(first + 2*count); err != nil {
			return nil, err
		}
		n, err := chunk.ReadFrom(io.LimitReader(reply, chunkBytes))
		chunks = append(chunks, chunk.Bytes())
		switch count += n; {
		case err != nil:
			return nil, failed(err)
		case count > limit:
			return nil, errReplyTooLarge
		case n < chunkBytes:
			return bytes.Join(chunks, nil), nil
		}
	}
}

// askServer returns the API server's reply, of at most limit bytes. The deposit is charged before the request is sent.
func askServer(ctx context.Context, request *rest.Request, deposit, limit int64) ([]byte, error) {
	b := &bill{ctx: ctx}
	if err := b.set(deposit); err != nil {
		return nil, err
	}
	reply, err := request.SetHeader("Accept", "application/json").Stream(ctx)
	if err != nil {
		b.refund()
		return nil, failed(err)
	}
	defer reply.Close()
	return b.read(reply, limit)
}
