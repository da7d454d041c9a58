apiVersion: v2
name: llmguard
description: Tells you whether your LLM app is still giving good answers.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
