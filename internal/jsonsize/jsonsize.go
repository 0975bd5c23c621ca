// Package jsonsize tells what JSON takes, above all in memory once it is decoded.
package jsonsize

import (
	"bytes"
	"math"
)

// What a map and any other value take beyond their text.
const perObject, perValue = 350, 50

// Decoded estimates the bytes that the text takes as maps and slices. That can be fifty times its length, if it is all
// small objects. Brackets within strings cost nothing extra. The text need not be valid.
func Decoded(text []byte) int64 { return Measure(text).Bytes }

// Shape is what a text holds.
type Shape struct {
	// Bytes is the estimate of [Decoded].
	Bytes int64
	// Values counts the members of objects and arrays, and Depth is how deep those nest.
	Values, Depth int
}

// Measure reads the text once, and allocates nothing. The text need not be valid.
func Measure(text []byte) Shape {
	shape, depth := Shape{Bytes: int64(len(text))}, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '{', '[':
			depth++
			shape.Depth = max(shape.Depth, depth)
			switch empty := i+1 < len(text) && (text[i+1] == '}' || text[i+1] == ']'); {
			case empty: // not even a map has a table then
				shape.Bytes += perValue
			case c == '{':
				shape.Bytes, shape.Values = shape.Bytes+perObject, shape.Values+1
			default:
				shape.Bytes, shape.Values = shape.Bytes+perValue, shape.Values+1
			}
		case '}', ']':
			depth--
		case ',':
			shape.Bytes, shape.Values = shape.Bytes+perValue, shape.Values+1
		case '"':
			i = closingQuote(text, i)
		}
	}
	return shape
}

// Of is like [Decoded], for a value that has been decoded.
func Of(value any) int64 {
	return Weights{Value: perValue, Object: perObject}.Sum(value, math.MaxInt64)
}

// Weights are what the parts of a decoded value count for, beyond the bytes of its strings and keys.
type Weights struct {
	// Value counts for every value. Object and Scalar come on top, the latter for a number, a boolean or null.
	Value, Object, Scalar int64
	// Item and Field count for each member of a list and of an object.
	Item, Field int64
}

// Sum weighs a value. It stops counting once past the limit, so a value that shares its parts cannot make it run long.
func (w Weights) Sum(value any, limit int64) int64 {
	size := w.Value
	switch value := value.(type) {
	case string:
		size += int64(len(value))
	case []any:
		for i := 0; i < len(value) && size <= limit; i++ {
			size += w.Item + w.Sum(value[i], limit-size)
		}
	case map[string]any:
		size += w.Object
		for key, item := range value {
			if size += w.Field + int64(len(key)) + w.Sum(item, limit-size); size > limit {
				break
			}
		}
	default:
		size += w.Scalar
	}
	return size
}

// closingQuote returns the position of the quote that ends the string which opens at start, or the text's length.
func closingQuote(text []byte, start int) int {
	for at := start; ; {
		next := bytes.IndexByte(text[at+1:], '"')
		if next < 0 {
			return len(text)
		}
		at += 1 + next
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}
