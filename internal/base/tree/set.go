package tree

// SetOrDrop sets a value, or if it is nil removes the field with the parents that this leaves empty.
func SetOrDrop(object Map, value any, path ...string) Map {
	if value == nil {
		return Without(object, path...)
	}
	return With(object, value, path...)
}
