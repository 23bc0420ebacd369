FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -ldflags "-s -w -X pvebox/internal/cli.version=$VERSION" -o pvebox ./cmd/pvebox

# pvebox carries its own time zones and writes no file, so this is all it needs.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/pvebox /usr/bin/pvebox
USER 65532:65532
ENV PVEBOX_LISTEN=:9841
EXPOSE 9841
HEALTHCHECK --interval=30s --timeout=10s CMD ["/usr/bin/pvebox", "healthcheck"]
ENTRYPOINT ["/usr/bin/pvebox"]
CMD ["sync"]
