package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// applyLikeFlux is the Flux-style baseline: ssa's ApplyAll over the whole set, four at a time, unthrottled.
// It leaves out the fetch, the build, pruning and health checks, so it understates what Flux does.
func applyLikeFlux(kubeconfig, directory string) error {
	log.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(directory, "*", "*.yaml"))
	if err != nil {
		return err
	}
	var objects []*unstructured.Unstructured
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		object, err := utils.ReadObject(bytes.NewReader(text))
		if err != nil {
			return err
		}
		objects = append(objects, object)
	}
	owner := ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}
	manager := ssa.NewResourceManager(kube, nil, owner)
	manager.SetConcurrency(4)
	manager.SetOwnerLabels(objects, "fleet", "flux-system")
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	_, err = manager.ApplyAll(context.Background(), objects, ssa.DefaultApplyOptions())
	return err
}
