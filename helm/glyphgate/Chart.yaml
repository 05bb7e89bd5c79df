apiVersion: v2
name: glyphgate
description: A gRPC service for classifying Chinese text that says when not to trust an answer
type: application
version: 0.4.0
appVersion: "0.4.0"
kubeVersion: ">=1.25.0-0"
