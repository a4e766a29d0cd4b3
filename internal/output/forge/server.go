package forge

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// server holds a forge's two addresses. Neither ends in a slash.
type server struct {
	web, api *url.URL
}

var addresses = map[Kind]struct{ public, apiPath string }{
	GitHub: {"https://github.com", "/api/v3"},
	GitLab: {"https://gitlab.com", "/api/v4"},
	Gitea:  {"", "/api/v1"},
}

// locate derives both of a forge's addresses from either one.
func locate(kind Kind, address string) (server, error) {
	known, ok := addresses[kind]
	if !ok {
		return server{}, fmt.Errorf("unknown forge %q; use %s, %s or %s", kind, GitHub, GitLab, Gitea)
	}
	// No error repeats the address, which may hold a password.
	given, err := url.Parse(cmp.Or(address, known.public))
	isWebURL := err == nil && given.Host != "" && (given.Scheme == "https" || given.Scheme == "http")
	if !isWebURL {
		return server{}, fmt.Errorf("the %s server needs a URL such as https://git.example.com", kind)
	}
	if given.User != nil || given.RawQuery != "" || given.Fragment != "" {
		return server{}, errors.New("the forge URL must hold no user, password, query or fragment; " +
			"give the token separately")
	}

	host := strings.ToLower(given.Host)
	// GitHub's own sites serve the API from a host of its own; Enterprise Server does not.
	site := strings.TrimPrefix(host, "api.")
	hostedByGitHub := site == "github.com" || strings.HasSuffix(site, ".ghe.com")
	if kind == GitHub && hostedByGitHub {
		return server{
			web: &url.URL{Scheme: "https", Host: site},
			api: &url.URL{Scheme: "https", Host: "api." + site},
		}, nil
	}
	root := strings.TrimSuffix(strings.TrimRight(given.Path, "/"), known.apiPath)
	return server{
		web: &url.URL{Scheme: given.Scheme, Host: host, Path: root},
		api: &url.URL{Scheme: given.Scheme, Host: host, Path: root + known.apiPath},
	}, nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(u *url.URL) string {
	if u.Scheme == "http" {
		return cmp.Or(u.Port(), "80")
	}
	return cmp.Or(u.Port(), "443")
}
