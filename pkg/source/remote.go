package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"
)

// maxPacks bounds the cache: every fetch adds a pack, and a fresh clone has one and no garbage.
var maxPacks = 100

const (
	maxRefs = 32
	// fetchTimeout ends a fetch from a server that trickles for ever. A silent one is given up on much sooner.
	fetchTimeout = time.Hour
	lockRetry    = 50 * time.Millisecond
)

var (
	scpLike    = regexp.MustCompile(`^[^/]+@[^/]+:`)
	strayAt    = regexp.MustCompile(`[^/]@`)
	commitLike = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)
	everything = []config.RefSpec{"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"}
)

func isRemote(location string) bool {
	isNetworkURL := strings.Contains(location, "://") && !strings.HasPrefix(location, "file://")
	return isNetworkURL || scpLike.MatchString(location)
}

// remote keeps a bare clone of the refs that were asked for.
type remote struct {
	// url holds no credentials, so it may be shown.
	url      string
	endpoint *transport.Endpoint
	auth     Auth
	store    *gitStore
	// refs maps each name that was asked for to the ref it turned out to be.
	refs map[string]plumbing.ReferenceName
	// wantsCommits is set once a bare commit was asked for, which may be on any branch.
	wantsCommits bool
}

func newRemote(options Options) (*remote, error) {
	endpoint, err := transport.NewEndpoint(options.Location)
	if err != nil || endpoint.Host == "" || !slices.Contains([]string{"https", "http", "ssh"}, endpoint.Protocol) {
		return nil, errors.New("the repository URL is malformed; " +
			"write https://host/path, ssh://user@host/path or user@host:path")
	}
	// A query, a fragment or text before a stray @ may be a credential, which messages would show with the URL.
	if endpoint.Protocol != "ssh" && (strings.ContainsAny(endpoint.Path, "?#") || strayAt.MatchString(endpoint.Path)) {
		return nil, errors.New("the repository URL has a ?, # or @ after its host; " +
			"write https://host/path, and give a token with --git-token-file")
	}
	r := &remote{
		url: options.Location, endpoint: endpoint, auth: options.Auth,
		refs: map[string]plumbing.ReferenceName{},
	}
	userMayBeToken := endpoint.Protocol != "ssh" && endpoint.User != ""
	if userMayBeToken || endpoint.Password != "" {
		if r.auth.Password == nil {
			password := cmp.Or(endpoint.Password, endpoint.User)
			r.auth.Username = endpoint.User
			r.auth.Password = func(context.Context) (string, error) { return password, nil }
		}
		endpoint.User, endpoint.Password = "", ""
		r.url = endpoint.String()
	}
	cacheDir := options.CacheDir
	if cacheDir == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return nil, errors.New("there is no cache directory for the clone; set --cache-dir")
		}
		cacheDir = filepath.Join(userCache, "gitsync")
	}
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set --cache-dir to a writable directory", err)
	}
	r.store = newGitStore(filepath.Join(cacheDir, fmt.Sprintf("%.12x.git", sha256.Sum256([]byte(r.url)))))
	return r, nil
}

func (r *remote) resolve(ctx context.Context, revision string) (plumbing.Hash, error) {
	name, ancestry := splitRevision(revision)
	if plumbing.IsHash(name) {
		if hash, err := r.store.resolve(revision); err == nil {
			r.wantsCommits = true
			return hash, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()

	// Asking first tells a server that is down from a cache that is damaged.
	ref, tip, err := r.lookUp(ctx, name)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	specs, local := everything, revision
	if ref != "" {
		if hash, err := r.store.resolve(tip.String() + ancestry); err == nil && r.has(ref, tip) {
			r.refs[name] = ref
			return hash, nil
		}
		r.refs[name] = ref
		specs = []config.RefSpec{refSpec(ref)}
		local = localName(ref).String() + ancestry
	} else {
		r.wantsCommits = true
	}

	packs, _ := filepath.Glob(filepath.Join(r.store.location, "objects", "pack", "*.pack"))
	cacheUsable := len(packs) > 0 && len(packs) < maxPacks
	if cacheUsable {
		err := r.locked(ctx, func() error { return r.fetch(ctx, r.store, specs) })
		if errors.Is(err, errSilent) {
			return plumbing.ZeroHash, err // The cache is not to blame, so a fresh clone would only wait again.
		}
		if err == nil {
			if hash, err := r.store.resolve(local); err == nil {
				return hash, nil
			}
		}
	}
	if err := r.cloneAgain(ctx); err != nil {
		return plumbing.ZeroHash, err
	}
	return r.store.resolve(local)
}

// has reports whether a finished fetch left the ref at this commit.
func (r *remote) has(ref plumbing.ReferenceName, tip plumbing.Hash) bool {
	found := false
	_ = r.store.use(func(repository *git.Repository) error {
		local, err := repository.Storer.Reference(localName(ref))
		found = err == nil && local.Hash() == tip
		return nil
	})
	return found
}

func localName(ref plumbing.ReferenceName) plumbing.ReferenceName {
	if ref == plumbing.HEAD {
		return "refs/remotes/origin/HEAD"
	}
	return ref
}

func refSpec(ref plumbing.ReferenceName) config.RefSpec {
	return config.RefSpec("+" + ref.String() + ":" + localName(ref).String())
}

func (r *remote) config() *config.RemoteConfig {
	return &config.RemoteConfig{Name: "origin", URLs: []string{r.url}}
}

func (r *remote) proxy() transport.ProxyOptions {
	if r.endpoint.Protocol == "ssh" {
		return transport.ProxyOptions{URL: idleScheme + "://direct"}
	}
	return transport.ProxyOptions{}
}

// list asks the server for its refs. It returns when the context ends, which go-git's SSH handshake would not.
func (r *remote) list(ctx context.Context) ([]*plumbing.Reference, error) {
	watch := watchSilence(ctx)
	defer watch.stop()
	ctx = watch.ctx
	auth, err := r.auth.method(ctx, r.endpoint)
	if err != nil {
		return nil, err
	}
	var listed []*plumbing.Reference
	done := make(chan error, 1)
	go func() {
		var err error
		options := &git.ListOptions{Auth: auth, CABundle: r.auth.CA, ProxyOptions: r.proxy()}
		listed, err = git.NewRemote(memory.NewStorage(), r.config()).ListContext(ctx, options)
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, explainTransport(r.url, watch.explain(err))
	}
	return listed, nil
}

// lookUp finds the ref that a name stands for, and its tip. The ref is empty if the name can only be a commit.
func (r *remote) lookUp(ctx context.Context, name string) (plumbing.ReferenceName, plumbing.Hash, error) {
	listed, err := r.list(ctx)
	if err != nil {
		return "", plumbing.ZeroHash, err
	}
	refs := map[plumbing.ReferenceName]*plumbing.Reference{}
	var branches []string
	for _, ref := range listed {
		refs[ref.Name()] = ref
		if ref.Name().IsBranch() {
			branches = append(branches, ref.Name().Short())
		}
	}
	// Forges keep the refs of closed pull requests for ever, and a fresh clone must not have to fetch them all.
	tooMany := len(r.refs) > maxRefs
	maps.DeleteFunc(r.refs, func(_ string, ref plumbing.ReferenceName) bool {
		goneFromServer := refs[ref] == nil
		dispensable := tooMany && !ref.IsBranch()
		return goneFromServer || dispensable
	})
	for _, candidate := range []string{name, "refs/heads/" + name, "refs/tags/" + name} {
		ref := refs[plumbing.ReferenceName(candidate)]
		if ref != nil && ref.Type() == plumbing.SymbolicReference {
			ref = refs[ref.Target()]
		}
		if ref != nil {
			return ref.Name(), ref.Hash(), nil
		}
	}
	if commitLike.MatchString(name) {
		return "", plumbing.ZeroHash, nil
	}
	slices.Sort(branches)
	if len(branches) == 0 {
		return "", plumbing.ZeroHash, explainTransport(r.url, transport.ErrEmptyRemoteRepository)
	}
	return "", plumbing.ZeroHash, fmt.Errorf("%s has no branch or tag %q; name one that exists, such as %s",
		r.url, name, strings.Join(branches[:min(len(branches), 5)], ", "))
}

func (r *remote) fetch(ctx context.Context, store *gitStore, specs []config.RefSpec) error {
	auth, err := r.auth.method(ctx, r.endpoint)
	if err != nil {
		return err
	}
	return store.use(func(*git.Repository) error {
		watch := watchSilence(ctx)
		defer watch.stop()
		storage := watchedStorage{store.storage, watch}
		err := git.NewRemote(storage, r.config()).FetchContext(watch.ctx, &git.FetchOptions{
			RefSpecs: specs, Force: true, Tags: git.NoTags, Progress: watch,
			Auth: auth, CABundle: r.auth.CA, ProxyOptions: r.proxy(),
		})
		if err != nil && !errors.Is(err, git.NoErrAlreadyUpToDate) {
			return explainTransport(r.url, watch.explain(err))
		}
		return nil
	})
}

// cloneAgain replaces the cache. The old one stays until the new one is whole, in case the server goes away.
func (r *remote) cloneAgain(ctx context.Context) error {
	var specs []config.RefSpec
	if r.wantsCommits || len(r.refs) == 0 {
		specs = slices.Clone(everything)
	}
	for _, ref := range r.refs {
		if spec := refSpec(ref); !slices.Contains(specs, spec) && !config.MatchAny(specs, ref) {
			specs = append(specs, spec)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	return r.locked(ctx, func() error {
		fresh := newGitStore(r.store.location + ".new")
		defer os.RemoveAll(fresh.location)
		if err := os.RemoveAll(fresh.location); err != nil {
			return err
		}
		if _, err := git.PlainInit(fresh.location, true); err != nil {
			return fmt.Errorf("creating the cache: %w; set --cache-dir to a writable directory", err)
		}
		err := r.fetch(ctx, fresh, specs)
		fresh.close()
		if err != nil {
			return err
		}
		r.store.close()
		if err := os.RemoveAll(r.store.location); err != nil {
			return err
		}
		return os.Rename(fresh.location, r.store.location)
	})
}

// locked keeps other processes from writing the cache meanwhile.
func (r *remote) locked(ctx context.Context, write func() error) error {
	lock, err := os.OpenFile(r.store.location+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return fmt.Errorf("%w; set --cache-dir to a writable directory", err)
	}
	defer lock.Close()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return write()
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking the cache: %w", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another process holds the cache: %w; give each its own --cache-dir", ctx.Err())
		case <-time.After(lockRetry):
		}
	}
}
