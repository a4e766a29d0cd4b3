# Two images: the default target is gitsync, and --target agent is the node agent.
# The context is a directory with the two Linux binaries. make images builds all of it.

# gitsync needs nothing beside itself. A CI runner needs a shell in a job's image, so for that give a base with one.
ARG BASE=scratch

FROM scratch AS agent
COPY gitsync-agent /gitsync-agent
ENTRYPOINT ["/gitsync-agent"]

FROM scratch AS directories
WORKDIR /made/tmp

FROM $BASE AS gitsync
COPY --from=directories --chmod=1777 /made/ /
COPY gitsync /usr/local/bin/gitsync
USER 65532
# With a read-only root, mount a volume on /tmp or give --cache-dir.
ENV PATH=/usr/local/bin:/usr/bin:/bin XDG_CACHE_HOME=/tmp
ENTRYPOINT ["/usr/local/bin/gitsync"]
