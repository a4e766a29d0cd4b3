package worker

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// maxMessageSize bounds what one side can make the other read. It has room for the largest file and its envelope.
const maxMessageSize = 48 << 20

var errTooLarge = errors.New("the message is too large")

// message is what travels on the pipes. The parent sends a job. The child sends any number of questions,
// each of which the parent answers, and then the result.
type message struct {
	// Name is the kind of a job or a question. It is empty in an answer and in a result.
	Name  string
	Body  cbor.RawMessage
	Error string
	// Memory is the cap on a job, in bytes.
	Memory int64
}

// decoding gives back decoded YAML as it was: maps with string keys, int64, and strings of any bytes.
// The options are constant and valid, so there is no error.
var decoding, _ = cbor.DecOptions{
	DefaultMapType:   reflect.TypeFor[map[string]any](),
	IntDec:           cbor.IntDecConvertSignedOrFail,
	UTF8:             cbor.UTF8DecodeInvalid,
	MaxNestedLevels:  256,
	MaxArrayElements: math.MaxInt32,
	MaxMapPairs:      math.MaxInt32,
}.DecMode()

// Request is a job or a question as its receiver sees it.
type Request struct {
	Name string
	body cbor.RawMessage
}

// Decode fills in the value that the sender gave.
func (r Request) Decode(into any) error {
	return decoding.Unmarshal(r.body, into)
}

// newMessage wraps a value, or the error that took its place.
func newMessage(name string, value any, err error) message {
	var body []byte
	if err == nil {
		body, err = cbor.Marshal(value)
	}
	if err != nil {
		return message{Error: err.Error()}
	}
	return message{Name: name, Body: body}
}

// unwrap is the reverse of newMessage.
func (m message) unwrap(into any) error {
	if m.Error != "" {
		return errors.New(m.Error)
	}
	return decoding.Unmarshal(m.Body, into)
}

func send(pipe io.Writer, m message) error {
	encoded, err := cbor.Marshal(m)
	if err != nil {
		return err
	}
	length := binary.BigEndian.AppendUint64(nil, uint64(len(encoded)))
	_, err = pipe.Write(append(length, encoded...))
	return err
}

func receive(pipe io.Reader) (message, error) {
	var length uint64
	if err := binary.Read(pipe, binary.BigEndian, &length); err != nil {
		return message{}, err
	}
	if length > maxMessageSize {
		return message{}, errTooLarge
	}
	encoded := make([]byte, length)
	if _, err := io.ReadFull(pipe, encoded); err != nil {
		return message{}, err
	}
	var m message
	err := decoding.Unmarshal(encoded, &m)
	return m, err
}
