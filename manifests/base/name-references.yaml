# kustomize does not know that a FlowSchema names a ServiceAccount. With this, the schemas follow the
# account when an overlay moves it to another namespace.
nameReference:
  - kind: ServiceAccount
    fieldSpecs:
      - kind: FlowSchema
        path: spec/rules/subjects/serviceAccount
