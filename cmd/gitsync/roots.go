package main

// The public CAs serve only where the system has none, as in the image.
import _ "golang.org/x/crypto/x509roots/fallback"
