apiVersion: v2
name: berth
description: A Kubernetes operator that runs a scheduler for each SchedulerProfile
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [scheduler, operator]
