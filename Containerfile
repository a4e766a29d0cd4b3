# Two images: the default target is gitsync, and --target agent is the node agent.
FROM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ ./cmd/...

FROM scratch AS agent
COPY --from=build /out/gitsync-agent /gitsync-agent
ENTRYPOINT ["/gitsync-agent"]

# CI runners need a shell and sleep in a job's image; gitsync itself needs only the CA certificates.
FROM docker.io/library/alpine:3.22
COPY --from=build /out/gitsync /usr/local/bin/gitsync
USER 65532
ENV XDG_CACHE_HOME=/tmp
ENTRYPOINT ["gitsync"]
