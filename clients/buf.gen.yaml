# From the repository's root: buf generate --template clients/buf.gen.yaml
# Keep the languages that you need. Each plugin runs on buf.build, which is sent the protos.
version: v2
inputs:
  - directory: protos
plugins:
  - { remote: buf.build/protocolbuffers/java, out: clients/generated/java }
  - { remote: buf.build/grpc/java, out: clients/generated/java }
  - { remote: buf.build/protocolbuffers/csharp, out: clients/generated/csharp }
  - { remote: buf.build/grpc/csharp, out: clients/generated/csharp }
  - { remote: buf.build/protocolbuffers/go, out: clients/generated/go }
  - { remote: buf.build/grpc/go, out: clients/generated/go }
  - { remote: buf.build/bufbuild/es, out: clients/generated/typescript, opt: target=ts }
