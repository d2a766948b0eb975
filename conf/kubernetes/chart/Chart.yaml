apiVersion: v2
name: ossl-gpu
description: Lets the pods of every node sign on a few GPUs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
