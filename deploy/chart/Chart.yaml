apiVersion: v2
name: quittance
description: Pay-on-delivery for marketplaces
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
